// Badrelease stands in for a release that does not work. The last word of its version says how.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"tidegate/edge/service/update/release"
)

func main() {
	version := release.Own().Version
	switch running := slices.Contains(os.Args, "run"); {
	case strings.HasSuffix(version, "picky"):
		fmt.Println("unknown key `devices`")
		os.Exit(1)
	case running && strings.HasSuffix(version, "hangs"):
		time.Sleep(time.Hour)
	case running:
		os.Exit(2)
	}
}
