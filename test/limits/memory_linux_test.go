package limits

import (
	"fmt"
	"os"
	"strings"
)

// residentMiB is the peak so far, or 0 once the process has ended. rusage would include the parent's memory at the fork.
func residentMiB(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, _ = fmt.Sscan(peak, &kib)
	return kib >> 10
}
