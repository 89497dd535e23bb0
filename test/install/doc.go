// Package install tests the packages as users get them: under real systemd in
// a container, and in an image that boots in QEMU. It needs root on amd64
// Debian and the `system` tag. TIDEGATE_LAB names where it keeps the Debian
// system that it downloads, and the first release's package, which it builds
// from the repository's history. Without the tag it checks that release's configs.
package install
