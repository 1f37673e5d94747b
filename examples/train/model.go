package main

import (
	"math"
	"math/rand/v2"
)

// A sample is a point of the plane, and 1 or 0 for whether it lies within a ring.
type sample struct{ x, y, label float64 }

// sampleAt makes the same sample in every process.
func sampleAt(index int) sample {
	r := rand.New(rand.NewPCG(1, uint64(index)))
	s := sample{x: 4*r.Float64() - 2, y: 4*r.Float64() - 2}
	if radius := math.Hypot(s.x, s.y); radius > 0.8 && radius < 1.7 {
		s.label = 1
	}
	return s
}

const (
	hidden  = 24
	weights = 4*hidden + 1
)

// A model is a network with one hidden layer. Each unit has two input weights, a bias and an output weight, and the bias of the
// output comes last.
type model [weights]float64

func newModel() (m model) {
	r := rand.New(rand.NewPCG(2, 0))
	for i := range m {
		m[i] = r.NormFloat64()
	}
	return m
}

// predict returns the probability that a sample lies within the ring, and the values of the hidden units.
func (m *model) predict(s sample) (p float64, units [hidden]float64) {
	sum := m[weights-1]
	for i := range units {
		w := m[4*i:]
		units[i] = math.Tanh(w[0]*s.x + w[1]*s.y + w[2])
		sum += w[3] * units[i]
	}
	return 1 / (1 + math.Exp(-sum)), units
}

// A gradient is a sum over samples, in units of 1/scale. Sums of floating-point numbers depend on their order, and so on the number
// of ranks. Those of integers do not.
type gradient [weights]int64

const scale = 1 << 30

// add adds the gradient of the cross-entropy of one sample.
func (g *gradient) add(m *model, s sample) {
	p, units := m.predict(s)
	miss := (p - s.label) * scale
	for i, unit := range units {
		inner := miss * m[4*i+3] * (1 - unit*unit)
		for j, slope := range [4]float64{inner * s.x, inner * s.y, inner, miss * unit} {
			g[4*i+j] += int64(slope)
		}
	}
	g[weights-1] += int64(miss)
}

func (m *model) descend(g *gradient, samples int) {
	const rate = 0.5
	for i := range m {
		m[i] -= rate * float64(g[i]) / scale / float64(samples)
	}
}

// accuracy is on samples that training has not seen.
func (m *model) accuracy() float64 {
	const count = 2000
	right := 0.0
	for i := range count {
		s := sampleAt(-1 - i)
		if p, _ := m.predict(s); math.Round(p) == s.label {
			right++
		}
	}
	return right / count
}
