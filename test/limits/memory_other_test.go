//go:build !linux

package limits

import (
	"fmt"
	"os/exec"
	"strconv"
)

// residentMiB is the present figure, or 0 once the process has ended.
func residentMiB(pid int) int {
	resident, _ := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	var kib int
	_, _ = fmt.Sscan(string(resident), &kib)
	return kib >> 10
}
