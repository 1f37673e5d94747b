package testenv

// repeatedBuild is set in the builds that run the tests a second time.
var repeatedBuild bool

// Repeated reports whether the tests run once more, and slowly: in a guest, under the race detector, on the portable code,
// or with 32 bits.
func Repeated() bool { return repeatedBuild || InGuest() }

// Rounds returns how often to do what the ordinary run does n times: a quarter as often in a repeated one.
func Rounds(n int) int {
	if Repeated() {
		return n / 4
	}
	return n
}
