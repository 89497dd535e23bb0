//go:build !linux

package command

import "os"

func reserve(*os.File) {}
