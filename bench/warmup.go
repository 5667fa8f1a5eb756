package main

import (
	"strings"
	"time"
)

// warmUpPlan repeats a step until its figure has stopped improving.
type warmUpPlan struct {
	step               time.Duration
	stepsMin, stepsMax int
}

var (
	briefWarmUp = warmUpPlan{step: time.Second, stepsMin: 5, stepsMax: 15}
	// On two cores Kafka gains speed for half a minute, with pauses that could pass for a plateau.
	jvmWarmUp = warmUpPlan{step: 5 * time.Second, stepsMin: 9, stepsMax: 14}
)

// isSteady says whether neither of the last two values beat all before them by more than 5%.
func isSteady(u unit, values []float64) bool {
	const recent, gainMax = 2, 1.05
	if len(values) <= recent {
		return false
	}
	split := len(values) - recent
	return u.advantage(u.best(values[split:]), u.best(values[:split])) <= gainMax
}

func (p warmUpPlan) run(who string, u unit, step func(time.Duration) sample) {
	if options.smoke {
		step(options.round)
		return
	}
	var values []float64
	var shown []string
	for len(values) < p.stepsMin || len(values) < p.stepsMax && !isSteady(u, values) {
		value := step(p.step)[u]
		values, shown = append(values, value), append(shown, number(value))
	}
	progress("  %s warmed up: %s %s", who, strings.Join(shown, " → "), u)
	if !isSteady(u, values) {
		results.add(unsteady, who, strings.Join(shown, " → ")+" "+string(u))
	}
}
