package main

import (
	"os"
	"strings"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// credentials fills a new working directory with secrets and certificates.
func credentials(t *testing.T) {
	t.Chdir(t.TempDir())
	Authority("command").WriteFiles(t, "peer")
	for name, content := range map[string]string{
		"secret": "open sesame\n", "windows": "\ufeffopen sesame\r\n", "guess": "open barley", "empty": "\n",
	} {
		NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func TestTheCommandAuthenticates(t *testing.T) {
	credentials(t)
	const mutual = "--tls-ca ca --tls-cert cert --tls-key key"
	listen := func(flags string) string {
		server := Start(t, "weft", strings.Fields("perf --transport tcp --listen 127.0.0.1:0 "+flags)...)
		return strings.TrimPrefix(server.Line(), "listening on ")
	}
	withSecret, withTLS := listen("--secret-file secret"), listen(mutual)
	for _, c := range []struct{ addr, flags, variable, says string }{
		{withSecret, "--secret-file windows", "", "over tcp."},
		{withSecret, "", "open sesame", "over tcp."},
		{withSecret, "--secret-file guess", "open sesame", "wrong secret"},
		{withSecret, "", "", "the dialler has none"},
		{withSecret, "--secret-file empty", "", `"empty" is empty`},
		{withSecret, "--secret-file missing", "", "read secret: open missing"},
		{withSecret, "--secret-file /dev/zero", "", "more than"},
		{withSecret, "--secret sesame", "", "unknown flag"},
		{withTLS, mutual, "", "over tcp with TLS."},
		{withTLS, "--tls-ca ca", "", "certificate required"},
		{withTLS, mutual + " --tls-server-name other", "", "not other"},
		{withTLS, "--tls-ca key", "", "no PEM certificate"},
		{withTLS, "--tls-cert cert", "", "tls-key"},
		{withTLS, "--tls-cert cert --tls-key cert", "", "--tls-cert and --tls-key"},
	} {
		if t.Setenv(secretVariable, c.variable); c.variable == "" {
			NoError(t, os.Unsetenv(secretVariable))
		}
		stdout, stderr, status := command(t, strings.Fields("perf latency --size 8 --duration 1ms --connect "+c.addr+" "+c.flags)...)
		if !strings.Contains(stdout+stderr, c.says) || (status == 0) != strings.HasPrefix(c.says, "over") {
			t.Errorf("%+v: status %d, and %q and %q", c, status, stdout, stderr)
		}
	}
}
