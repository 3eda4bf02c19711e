# shellcheck shell=bash disable=SC2034,SC2154
# What several recipes have. Each part has its packages, and a function for `finish` to call.

# Debian splits the standard library over several packages.
python_packages=(python3 python3-distutils python3-gdbm python3-lib2to3 python3-pip python3-pytest
	python3-venv python-is-python3 curl)

python_finish() {
	local python
	python=$(readlink usr/bin/python3)
	mkdir -p "usr/local/lib/$python/dist-packages"
	rm "usr/lib/$python/EXTERNALLY-MANAGED"
	# Debian's only loads a crash reporter, and every start would look for it.
	rm "usr/lib/$python/sitecustomize.py" "etc/$python/sitecustomize.py"
	# A job's writes are thrown away, so whatever is not compiled now is compiled by every job.
	in_image python3 -m compileall -q "/usr/lib/$python" /usr/lib/python3
}

gcc_packages=(gcc g++ libc6-dev make)

gcc_finish() {
	local header
	ln -s gcc usr/bin/cc
	ln -s g++ usr/bin/c++
	# Parsing this header is most of the time that a short C++ program takes to compile.
	# g++ uses the precompiled one when the flags agree, and the text otherwise.
	header=$(echo usr/include/*/c++/*/bits/stdc++.h)
	in_image g++ ${emulator:+-wrapper "$emulator"} -O2 -std=c++20 -x c++-header "/$header" -o "/$header.gch"
}

node_packages=(nodejs npm)

dev_packages=("${python_packages[@]}" "${gcc_packages[@]}" "${node_packages[@]}" bsdutils bzip2
	coreutils debianutils diffutils file findutils gawk git grep gzip hostname jq less
	openssh-client patch procps python3-dev ripgrep sed sudo tar unzip util-linux wget xz-utils zip)

# `user` takes the place of `job`.
dev_add_user() {
	local stack
	sed -i 's|^job:.*|user:*:1000:1000:user:/home/user:/bin/bash|' etc/passwd
	sed -i 's|^job:|user:|; s|^sudo:.*|&user|' etc/group
	mv home/job home/user
	echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >etc/sudoers.d/user
	chmod 440 etc/sudoers etc/sudoers.d/*
	chmod u+s usr/bin/sudo
	for stack in auth account password session session-noninteractive; do
		echo "${stack%-*} required pam_unix.so" >"etc/pam.d/common-$stack"
	done
}

dev_finish() {
	python_finish
	gcc_finish
	dev_add_user
	ln -s gawk usr/bin/awk
	ln -s less usr/bin/pager
	ln -s which.debianutils usr/bin/which
}
