# shellcheck shell=bash
# What install, uninstall, deb and dist share.
set -euo pipefail
shopt -s inherit_errexit
umask 022
export LC_ALL=C

# Lists the installed files, relative to the prefix, after a line that names the format.
manifest=lib/mayfly/installed-files
manifest_heading='mayfly installed files 1'

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# choose_target PREFIX DESTDIR sets `prefix`, and `target`, where the files go.
choose_target() {
	prefix=${1/#\~\//$HOME/}
	[[ $prefix == /* ]] || fail "PREFIX is '$1'; give an absolute path, such as /usr/local"
	prefix=${prefix%/}
	target=$2$prefix
}

# Prints the compiled programs under a folder.
programs_in() {
	local file
	find "$1" -type f -perm -100 | while IFS= read -r file; do
		! cmp -s -n 4 "$file" <(printf '\177ELF') || echo "$file"
	done
}

manifest_read() {
	[ -f "$target/$manifest" ] || return 0
	[ "$(head -n 1 "$target/$manifest")" = "$manifest_heading" ] ||
		fail "$target/$manifest is damaged or from a later release; uninstall with that release"
	tail -n +2 "$target/$manifest"
}

# Removes the files named on stdin, and those of Mayfly's own folders that this empties.
remove_files() {
	local file folder
	while IFS= read -r file; do
		[ -z "$file" ] || rm -f -- "$target/$file"
	done
	for folder in "$target"/{lib,share/doc}/mayfly; do
		[ ! -d "$folder" ] || find "$folder" -type d -empty -delete
	done
}
