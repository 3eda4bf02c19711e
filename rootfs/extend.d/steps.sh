# shellcheck shell=bash
# Usage: bash steps.sh STEP [ARGUMENT...], inside a sandbox, in the image's top folder.
#
# Where the sandbox has one user id, it is given fakeroot to stand in for the others. Between steps,
# the owners and modes that the real files cannot carry are then kept by path, since inode numbers
# get reused.
set -euo pipefail
given=/dev/given
notes=/dev/notes
attributes=(--xattrs --xattrs-include={'user.*',security.capability})
[ ! -d $given/host ] || attributes=()

image_files() {
	find . -xdev \( -path ./dev -o -path ./proc -o -path ./tmp \) -prune -o "$@"
}

save_owners() {
	[ -d $given/host ] || return 0
	image_files \( ! -uid 0 -o ! -gid 0 -o ! -perm -600 -o -type d ! -perm -700 \) \
		-printf '%U:%G %m %y %p\0' | sort -z >"$notes/owners"
}

set_owners() {
	local owner=$1 mode=$2 kind=$3
	shift 3
	# A later step may have removed some.
	chown -fh "$owner" "$@" || true
	[ "$kind" = l ] || chmod -f "$mode" "$@" || true
}

restore_owners() {
	local record owner mode kind batch=()
	[ -f "$notes/owners" ] || return 0
	while IFS= read -rd '' record; do
		read -r owner mode kind _ <<<"$record"
		if [[ ${batch[*]:0:3} != "$owner $mode $kind" ]] || ((${#batch[@]} > 200)); then
			((${#batch[@]} == 0)) || set_owners "${batch[@]}"
			batch=("$owner" "$mode" "$kind")
		fi
		batch+=("${record#* * * }")
	done <"$notes/owners"
	((${#batch[@]} == 0)) || set_owners "${batch[@]}"
}

# fake_root host|image, by whose programs will run. The daemon ends with the sandbox.
fake_root() {
	local started
	[ -d "$given/$1" ] || return 0
	started=$("$given/$1/faked")
	export FAKEROOTKEY=${started%:*} FAKEROOTDONTTRYCHOWN=1 LD_PRELOAD=$given/$1/libfakeroot.so
	restore_owners
}

# These run with the host's tools.

step_unpack() {
	fake_root host
	tar -xpf - "${attributes[@]}" --numeric-owner --anchored --exclude='./dev/*' --exclude='dev/*'
	mkdir -p dev proc run
	[ -e tmp ] || install -d -m 1777 tmp
	image_files -type f -perm /6000 -printf '%m %p\0' >"$notes/set-id"
	save_owners
}

# Prints those of the packages whose scripts have never run, and takes them out of dpkg's database.
# Their scripts then do what they would on a new system.
step_forget_unconfigured() {
	local name status=var/lib/dpkg/status names=' '
	for name; do
		compgen -G "var/lib/dpkg/info/$name.md5sums" >/dev/null ||
			compgen -G "var/lib/dpkg/info/$name:*.md5sums" >/dev/null || names+="$name "
	done
	perl -00 -i -ne 'BEGIN { $names = shift }
		print unless /^Package: (\S+)/m && index($names, " $1 ") >= 0' "$names" $status
	echo "$names"
}

step_unpack_debs() {
	local deb
	for deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -xpf - --no-same-owner --keep-directory-symlink \
			--exclude=./usr/share/{doc,info,locale,man}
	done
	mkdir -p var/lib/dpkg/{alternatives,info,updates}
}

step_copy_etc() {
	local name
	cp -a etc/. /online-etc
	rm -rf /online-etc/{resolv.conf,hosts,nsswitch.conf}
	for name in resolv.conf hosts; do
		[ ! -f "$given/etc/$name" ] || cp "$given/etc/$name" /online-etc
	done
	echo 'hosts: files dns' >/online-etc/nsswitch.conf
}

# Node.js looks in /node_modules last, for `import` as for `require`, wherever the script is.
step_link_npm() {
	local program
	ln -sfT "$1/node_modules" node_modules
	mkdir -p usr/local/bin
	for program in ".$1"/node_modules/.bin/*; do
		[ ! -L "$program" ] || [ -e "usr/local/bin/${program##*/}" ] ||
			ln -sfT "${program#.}" "usr/local/bin/${program##*/}"
	done
}

# Notes the set-id files that a package itself holds.
note_set_id() {
	local list path
	for list in var/lib/dpkg/info/"$1"{,:*}.list; do
		[ -f "$list" ] || continue
		while IFS= read -r path; do
			[[ ! -f .$path || -L .$path || (! -u .$path && ! -g .$path) ]] ||
				stat --printf '%a %n\0' ".$path"
		done <"$list"
	done >>"$notes/set-id"
}

# The arguments are the packages that the user named.
step_pack() {
	local record package
	fake_root host
	# A job gets no way up that the base did not have, unless the user asked for its package.
	for package; do
		note_set_id "$package"
	done
	image_files -type f -perm /6000 -exec chmod ug-s {} +
	while IFS= read -rd '' record; do
		chmod -f "${record%% *}" "${record#* }" || true
	done <"$notes/set-id"
	tar -cf - "${attributes[@]}" --sort=name --numeric-owner .
}

# This runs with the image's own. Each argument is an action of dpkg with its operands.

step_install_debs() {
	local action no_services=/usr/sbin/policy-rc.d
	local options=(--force-{unsafe-io,confdef,confold,depends} --log=/dev/null --auto-deconfigure
		--path-exclude=/usr/share/{bug,doc,info,lintian,locale,man}/\*
		--path-include='/usr/share/doc/*/copyright' --path-include='/usr/share/man/man[1-9]'
		--path-exclude='/usr/lib/python3*/EXTERNALLY-MANAGED')
	export DEBIAN_FRONTEND=noninteractive
	fake_root image
	if [ -e "$no_services" ]; then
		no_services=
	else
		printf '#!/bin/sh\nexit 101\n' >"$no_services"
		chmod 755 "$no_services"
	fi
	for action in "$@" '--configure --pending'; do
		# shellcheck disable=SC2086 # No operand has a space.
		dpkg "${options[@]}" $action
	done
	rm -f "$no_services" /var/lib/dpkg/*-old /var/cache/debconf/*-old
	# A built-in image has no trigger that would do this.
	ldconfig
	save_owners
}

"step_$1" "${@:2}"
