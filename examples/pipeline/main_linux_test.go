package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { Main(m, map[string]Role{"pipeline": func([]string) { main() }}) }

func TestEveryFrameIsRecordedThoughTheAnalyserIsKilled(t *testing.T) {
	pipeline := Start(t, "pipeline", "-frames=200")
	for range 2 {
		var pid int
		Must(fmt.Sscanf(pipeline.Line(), "the analyser is process %d", &pid))
		NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	Equal(t, "the analyser has started again", strings.HasPrefix(pipeline.Line(), "the analyser"), true)
	Equal(t, "all frames were recorded", strings.HasPrefix(pipeline.Line(), "recorded 200 frames"), true)
	pipeline.Wait()
}
