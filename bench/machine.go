package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// find yields the pattern's first group in a command's output.
func find(pattern string, argv ...string) string {
	output, err := exec.Command(argv[0], argv[1:]...).Output()
	if match := regexp.MustCompile(pattern).FindSubmatch(output); err == nil && match != nil {
		return string(match[1])
	}
	return "unknown"
}

// describeRun lists the hardware, the versions and the method.
func describeRun() string {
	var system syscall.Sysinfo_t
	must(syscall.Sysinfo(&system))
	lines := []string{
		fmt.Sprintf("Hardware: %d cores of %s, shared with the load generator; %.0f GB of memory; %s; Linux %s",
			runtime.NumCPU(), find(`model name\s*: (.+)`, "cat", "/proc/cpuinfo"), float64(system.Totalram)*float64(system.Unit)/1e9,
			find(`\n(.+)`, "df", "--output=fstype", os.TempDir()), find(`(.+)`, "uname", "-r")),
		fmt.Sprintf("%s on Node %s; load generator on %s",
			"effect-broker "+find(`(\d\S+)`, "node", ourProgram(), "--version"), find(`v(.+)`, "node", "--version"), runtime.Version()),
	}
	if !options.oursAlone {
		lines = append(lines, fmt.Sprintf("Apache Kafka %s on %s: one KRaft node, a 1 GB heap, and stock settings except that deleted files go at once",
			kafkaVersion(), find(`(.+)`, "java", "--version")))
	}
	if options.build != projectFolder {
		lines = append(lines, "The build of effect-broker in `"+options.build+"`")
	}
	if len(options.overrides) > 0 {
		lines = append(lines, "Settings given to effect-broker: `"+strings.Join(options.overrides, "`, `")+"`")
	}
	lines = append(lines, fmt.Sprintf("Rounds: %d, each ending after %v or %d MB written. Figures are medians, with the lowest and highest rounds in brackets. The run took %v",
		options.rounds, options.round, roundBytesMax/1_000_000, time.Since(began).Round(time.Second)))
	if options.smoke {
		lines = append(lines, "**A smoke run: nothing was warm, and the figures mean nothing**")
	}
	return "- " + strings.Join(lines, "\n- ") + "\n"
}
