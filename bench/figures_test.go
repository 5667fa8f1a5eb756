package main

import (
	"testing"
	"time"
)

func rounds(u unit, values ...float64) (all series) {
	for _, value := range values {
		all = append(all, sample{u: value})
	}
	return all
}

func TestSpreadGivesTheMedianAndTheExtremes(t *testing.T) {
	if got := rounds(byteRate, 1_200_000, 2.5, 1000, 3000).spread(byteRate); got != "2,000 (2.5–1,200,000)" {
		t.Error(got)
	}
}

func TestARateMustBeHigherAndACostLower(t *testing.T) {
	for u, want := range map[unit]string{requestRate: "2.00× yes", p99: "0.50× **no**", residentMB: "0.50× **no**"} {
		_, ratio, _, met := goal{u, 1.5}.judge([]series{rounds(u, 20), rounds(u, 10)})
		if got := ratio + " " + met; got != want {
			t.Errorf("%s: %s, want %s", u, got, want)
		}
	}
}

func TestWarmUpGoesOnWhileTheFigureImproves(t *testing.T) {
	rising, level := []float64{100, 101, 120}, []float64{100, 120, 118, 123}
	if isSteady(requestRate, rising) || !isSteady(requestRate, level) || isSteady(p50, []float64{120, 119, 100}) {
		t.Error("a rising rate and a falling time are not steady, and a level rate is")
	}
}

func TestOneLongStallMovesTheP99(t *testing.T) {
	micros := waitsBehind(time.Second)
	for range 800 {
		micros = append(micros, waitsBehind(time.Millisecond)...)
	}
	if len(micros) != 1000 || quantile(micros, 0.99) < 900_000 {
		t.Errorf("%d records, with a p99 of %.0f µs", len(micros), quantile(micros, 0.99))
	}
}

func TestANameChoosesItsCasesAndNotItsNamesakes(t *testing.T) {
	for name, want := range map[string]int{"small": 1, "isolation": 8, "isolation/readers": 1} {
		if got := len(choose([]string{name})); got != want {
			t.Errorf("%s chose %d workloads, want %d", name, got, want)
		}
	}
}
