version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - gocyclo
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocyclo:
      min-complexity: 20
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowed-packages: [github.com/weft/weft/internal/testenv]
    staticcheck:
      dot-import-whitelist: [github.com/weft/weft/internal/testenv]
    # Imports run downward only. Each rule lists all that a layer may import.
    depguard:
      rules:
        library:
          list-mode: strict
          files: ["$all", "!$test", "!**/cmd/**", "!**/internal/ibv/**", "!**/bench/**", "!**/examples/**", "!**/internal/perf/**", "!**/rpc/weftgrpc/**", "!**/libfabric/**", "!**/internal/{proxy,queuetool,metricserver,subnet}/**", "!**/metrics/*.go", "!**/internal/{testenv,enginetest}/**"]
          allow: [$gostd, golang.org/x/, github.com/weft/weft/internal/, github.com/weft/weft$, github.com/weft/weft/ib/mad]
          deny:
            - { pkg: github.com/weft/weft/internal/perf, desc: it is above the library }
            - { pkg: github.com/weft/weft/internal/testenv, desc: it is for tests }
            - { pkg: github.com/weft/weft/internal/enginetest, desc: it is for tests }
            - { pkg: github.com/weft/weft/internal/colltest, desc: it is for tests }
        queue:
          list-mode: strict
          files: ["**/queue/**", "!$test"]
          allow:
            - $gostd
            - github.com/weft/weft$
            - github.com/weft/weft/internal/atomicfile
            - github.com/weft/weft/internal/queue/
        rpc:
          list-mode: strict
          files: ["**/rpc/*.go", "!**/examples/**", "!$test"]
          allow: [$gostd, github.com/weft/weft$, github.com/weft/weft/internal/meter$]
        metrics:
          list-mode: strict
          files: ["**/metrics/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/prometheus/client_golang/prometheus$
            - github.com/weft/weft$
            - github.com/weft/weft/internal/snapshot$
            - github.com/weft/weft/rpc$
            - github.com/weft/weft/stream$
        collective:
          list-mode: strict
          files: ["**/collective/*.go", "**/internal/{coll,node,reduce,launch}/**", "!$test"]
          allow:
            - $gostd
            - golang.org/x/
            - github.com/weft/weft$
            - github.com/weft/weft/internal/coll$
            - github.com/weft/weft/internal/launch
            - github.com/weft/weft/internal/node
            - github.com/weft/weft/internal/reduce
            - github.com/weft/weft/internal/sys
            - github.com/weft/weft/internal/wait
        weftgrpc:
          list-mode: strict
          files: ["**/rpc/weftgrpc/*.go", "!$test"]
          allow: [$gostd, google.golang.org/, github.com/weft/weft$, github.com/weft/weft/internal/meter$, github.com/weft/weft/rpc$]
        provider:
          list-mode: strict
          files: ["**/libfabric/{binding,internal}/**", "!$test"]
          allow:
            - $gostd
            - C
            - golang.org/x/
            - github.com/weft/weft$
            - github.com/weft/weft/libfabric/
            - github.com/weft/weft/rdma$
            - github.com/weft/weft/rpc$
        fabric:
          list-mode: strict
          files: ["**/ib/**", "**/internal/subnet/**", "!$test"]
          allow:
            - $gostd
            - golang.org/x/
            - github.com/prometheus/client_golang
            - github.com/prometheus/client_model
            - github.com/weft/weft/ib
            - github.com/weft/weft/internal/atomicfile
            - github.com/weft/weft/internal/subnet
            - github.com/weft/weft/internal/sys
        messaging:
          files: ["$all", "!$test", "!**/ib/**", "!**/internal/subnet/**", "!**/cmd/**", "!**/bench/**"]
          deny:
            - { pkg: github.com/weft/weft/ib, desc: the two wings stay apart }
            - { pkg: github.com/weft/weft/internal/subnet, desc: the two wings stay apart }
        optIn:
          files: ["$all", "!$test", "!**/rdma/*.go", "!**/internal/transport/verbs/**", "!**/cmd/**"]
          deny:
            - { pkg: github.com/weft/weft/internal/ibv, desc: it makes a binary dynamic }
            - { pkg: github.com/weft/weft/internal/transport/verbs, desc: it makes a binary dynamic }
        foundation:
          list-mode: strict
          files: ["**/internal/{caps,errs,list,sys,wire}/*.go", "!$test"]
          allow: [$gostd, golang.org/x/, github.com/weft/weft/internal/errs]
        links:
          list-mode: strict
          files: ["**/internal/{transport,wait,connect}/**", "!$test"]
          allow:
            - $gostd
            - golang.org/x/
            - github.com/weft/weft/internal/errs
            - github.com/weft/weft/internal/ibv
            - github.com/weft/weft/internal/list
            - github.com/weft/weft/internal/sys
            - github.com/weft/weft/internal/transport
            - github.com/weft/weft/internal/wire
        protocols:
          files: ["**/internal/{progress,notify,ready,conn,msg,rma}/**", "!$test"]
          deny:
            - { pkg: github.com/weft/weft/internal/transport/, desc: they are written once for every Link }
            - { pkg: github.com/weft/weft/internal/connect, desc: package weft joins the two }
        unsafe:
          files: ["$all", "!$test", "!**/internal/{sys,ibv}/**", "!**/internal/testenv/**", "!**/libfabric/binding/**"]
          deny:
            - { pkg: unsafe, desc: "it stays in internal/sys, internal/ibv and libfabric/binding" }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/weft/weft]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
