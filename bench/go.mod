module bench

go 1.26.0

require (
	github.com/klauspost/compress v1.20.4
	github.com/twmb/franz-go/pkg/kmsg v1.13.1
)
