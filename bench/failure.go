package main

import (
	"fmt"
	"sync"
)

// Any failure spoils the workload's figures, so it unwinds straight to the nearest attempt.

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func fail(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func attempt(work func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	work()
	return nil
}

// together runs count copies of work at once, waits for all, and fails as the first of them did.
func together(count int, work func(index int)) {
	var all sync.WaitGroup
	failed := make(chan error, count)
	for index := range count {
		all.Go(func() {
			if err := attempt(func() { work(index) }); err != nil {
				failed <- err
			}
		})
	}
	all.Wait()
	close(failed)
	must(<-failed)
}

// meanwhile repeats step beside work, until work has ended.
func meanwhile(step, work func()) {
	ended := make(chan struct{})
	together(2, func(index int) {
		if index == 0 {
			defer close(ended)
			work()
			return
		}
		for !isClosed(ended) {
			step()
		}
	})
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
