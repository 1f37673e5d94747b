package top

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/weft/weft/internal/snapshot"
)

// Once writes all rows as plain text, with the rates over one interval.
func Once(ctx context.Context, u *url.URL, interval time.Duration, out io.Writer) error {
	before, err := fetch(ctx, u)
	if err != nil {
		return err
	}
	if !sleep(ctx, interval) {
		return ctx.Err()
	}
	now, err := fetch(ctx, u)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, strings.Join(compare(before, now).page(display(u)).lines(unlimited), "\n"))
	return err
}

// resizeCheck is how often the size of the terminal is read. Only Unix has a signal for it.
const resizeCheck = 200 * time.Millisecond

// Live redraws a terminal until ctx ends or the user quits. It fails if the first snapshot does, and after that keeps trying.
func Live(ctx context.Context, u *url.URL, interval time.Duration, keyboard, terminal *os.File) error {
	first, err := fetch(ctx, u)
	if err != nil {
		return err
	}
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	screen, err := openScreen(keyboard, terminal, quit)
	if err != nil {
		return err
	}
	defer screen.close()
	pages, resized := make(chan page), time.Tick(resizeCheck)
	go poll(ctx, u, interval, first, pages)
	for shown := (page{}); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case shown = <-pages:
			err = screen.draw(shown)
		case <-resized:
			if screen.isResized() {
				err = screen.draw(shown)
			}
		}
	}
	return err
}

// poll sends the page of the first snapshot, and another after each interval.
func poll(ctx context.Context, u *url.URL, interval time.Duration, first *snapshot.Snapshot, pages chan<- page) {
	for latest, next := first, compare(nil, first).page(display(u)); ; {
		select {
		case pages <- next:
		case <-ctx.Done():
		}
		if !sleep(ctx, interval) {
			return
		}
		now, err := fetch(ctx, u)
		if err != nil {
			next = page{heading: []string{err.Error(), "Trying again."}}
			continue
		}
		latest, next = now, compare(latest, now).page(display(u))
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
