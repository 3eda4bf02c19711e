# shellcheck shell=bash
# Unpacks Debian packages into a folder. None of their scripts runs.

# Tells apt and dpkg what the image holds, so that packages added later bring only what is
# missing, and their scripts do not take its files for strays.
packages_record() {
	local root=$1 archive fields name info=$1/var/lib/dpkg/info
	mkdir -p "$info"
	echo 1 >"$info/format"
	for archive in "$root"/var/cache/apt/archives/*.deb; do
		fields=$(dpkg-deb --field "$archive")
		printf '%s\n\n' "$fields" | sed '/^Package:/a Status: install ok installed'
		name=$(sed -n 's/^Package: //p' <<<"$fields")
		[[ $fields != *'Multi-Arch: same'* ]] || name+=:$(sed -n 's/^Architecture: //p' <<<"$fields")
		dpkg-deb --fsys-tarfile "$archive" | tar -t --quoting-style=literal |
			sed 's|^\./$|/.|; s|^\./|/|; s|/$||' >"$info/$name.list"
	done >"$root/var/lib/dpkg/status"
}

# packages_extract ROOT PACKAGE...
packages_extract() {
	local root=$1 here=${BASH_SOURCE[0]%/*} release
	shift
	release=$(<"$here/release")
	"$here/debian" sources >"$root.list"
	apt-config dump Acquire::http Acquire::https >"$root.conf"

	# shellcheck disable=SC2016 # mmdebstrap passes the root to its hooks.
	mmdebstrap --mode=chrootless --variant=extract --format=directory --include="$*" \
		--architectures="$("$here/debian" architecture)" --aptopt="$root.conf" --skip=cleanup/apt \
		--setup-hook='for d in bin sbin lib lib64; do mkdir -p "$1/usr/$d"; ln -s "usr/$d" "$1"; done' \
		"$release" "$root" "$root.list" </dev/null ||
		fail "cannot fetch the packages; check the network, and apt's proxy"
	packages_record "$root"

	# Nothing of the host stays: its mirror, proxy and name servers are in these.
	rm -rf "$root"/{etc/apt,etc/resolv.conf,var/cache/apt,var/lib/apt,var/log/apt}
	rm -rf "$root"/usr/share/{bug,info,lintian,locale,man}
	find "$root/usr/share/doc" -mindepth 2 ! -type d ! -name copyright -delete
	find "$root/usr/share/doc" -mindepth 1 -type d -empty -delete
}
