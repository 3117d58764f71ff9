version: "2"

run:
  relative-path-mode: cfg # the modules in subdirectories share this file

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/rocketmqgo/rocketmq-go]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling] # Close, Flush, Remove and printing
    rules:
      - path: _test\.go
        linters: [unparam]
      # A deferred Shutdown or Rollback is clean-up, like a deferred Close.
      - linters: [errcheck]
        source: ^\s*defer .*\.(Shutdown|Rollback)\(
      # Examples read best with log.Fatal.
      - path: (^examples/|example.*_test\.go)
        text: exitAfterDefer

  settings:
    gocritic:
      disabled-checks: [ifElseChain, singleCaseSwitch]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
          arguments: [[], [], [{skipPackageNameCollisionWithGoStd: true}]]

    # The layout. A name that ends in $ is one package; any other includes those below it.
    depguard:
      rules:
        root:
          files: ["${base-path}/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/sirupsen/logrus, github.com/rocketmqgo/rocketmq-go/internal/answer, github.com/rocketmqgo/rocketmq-go/internal/opaque, github.com/rocketmqgo/rocketmq-go/internal/redact]

        remote:
          files: ["${base-path}/remote/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go$
              desc: the wire knows nothing of the clients' vocabulary

        # All that a service which sends and consumes has to compile.
        libraries:
          files:
            - "${base-path}/remote/**"
            - "${base-path}/internal/**"
            - "${base-path}/producer/**"
            - "${base-path}/consumer/**"
            - "${base-path}/admin/**"
            - "${base-path}/msgtrace/**"
            - "!${base-path}/internal/test/**"
            - "!$test"
          list-mode: strict
          allow:
            - $gostd
            - github.com/klauspost/compress
            - github.com/panjf2000/ants/v2
            - github.com/pierrec/lz4/v4
            - github.com/rocketmqgo/rocketmq-go
            - github.com/sirupsen/logrus
            - golang.org/x/sync
            - golang.org/x/time/rate

        # What clients share knows nothing of any one of them.
        cluster:
          files: ["${base-path}/internal/cluster/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - golang.org/x/sync
            - github.com/rocketmqgo/rocketmq-go$
            - github.com/rocketmqgo/rocketmq-go/internal/answer$
            - github.com/rocketmqgo/rocketmq-go/internal/backoff$
            - github.com/rocketmqgo/rocketmq-go/internal/clientid$
            - github.com/rocketmqgo/rocketmq-go/internal/invalid$
            - github.com/rocketmqgo/rocketmq-go/internal/names$
            - github.com/rocketmqgo/rocketmq-go/internal/namesrv$
            - github.com/rocketmqgo/rocketmq-go/internal/opaque$
            - github.com/rocketmqgo/rocketmq-go/internal/route$
            - github.com/rocketmqgo/rocketmq-go/internal/tlsfiles$
            - github.com/rocketmqgo/rocketmq-go/internal/task$
            - github.com/rocketmqgo/rocketmq-go/internal/wakeup$
            - github.com/rocketmqgo/rocketmq-go/remote$

        # Each part of the consumer may import only the parts that are listed for it.
        consume-dispatch:
          files: ["${base-path}/internal/consume/dispatch/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume
              desc: see the diagram in docs/architecture.md
            - pkg: github.com/rocketmqgo/rocketmq-go/remote
              desc: the pool knows nothing of brokers

        consume-request:
          files: ["${base-path}/internal/consume/request/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume
              desc: see the diagram in docs/architecture.md

        consume-subscription:
          files: ["${base-path}/internal/consume/subscription/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume
              desc: see the diagram in docs/architecture.md

        consume-sendback:
          files: ["${base-path}/internal/consume/sendback/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume
              desc: see the diagram in docs/architecture.md

        consume-offsets:
          files: ["${base-path}/internal/consume/offsets/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rocketmqgo/rocketmq-go/internal/consume/request
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume
              desc: see the diagram in docs/architecture.md

        consume-group:
          files: ["${base-path}/internal/consume/group/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rocketmqgo/rocketmq-go/internal/consume/request
            - github.com/rocketmqgo/rocketmq-go/internal/consume/subscription
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume
              desc: see the diagram in docs/architecture.md

        consume-pull:
          files: ["${base-path}/internal/consume/pull/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch
            - github.com/rocketmqgo/rocketmq-go/internal/consume/offsets
            - github.com/rocketmqgo/rocketmq-go/internal/consume/request
            - github.com/rocketmqgo/rocketmq-go/internal/consume/sendback
            - github.com/rocketmqgo/rocketmq-go/internal/consume/subscription
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume
              desc: see the diagram in docs/architecture.md

        # The two ways to consume meet only in the pool.
        pop:
          files: ["${base-path}/internal/consume/pop/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume/pull
              desc: a member that pops owns no queues
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/consume/group
              desc: it is told its subscriptions, and needs no other member
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/cluster
              desc: it reaches brokers through its session

        opentelemetry:
          files: ["${base-path}/otelrocketmq/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/rocketmqgo/rocketmq-go$, github.com/rocketmqgo/rocketmq-go/otelrocketmq/internal, go.opentelemetry.io/otel]

        message-trace:
          files: ["${base-path}/msgtrace/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/consumer
              desc: a service that only sends must not link the consumers

        below-the-clients:
          files:
            - "${base-path}/remote/**"
            - "${base-path}/internal/**"
            - "${base-path}/broker/**"
            - "${base-path}/otelrocketmq/*.go"
            - "${base-path}/producer/*.go"
            - "${base-path}/consumer/*.go"
            - "${base-path}/admin/*.go"
            - "!${base-path}/internal/test/**"
            - "!$test"
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/producer
              desc: the clients import neither each other, nor does anything below them
            - pkg: github.com/rocketmqgo/rocketmq-go/consumer
              desc: the clients import neither each other, nor does anything below them
            - pkg: github.com/rocketmqgo/rocketmq-go/admin
              desc: the clients import neither each other, nor does anything below them
            - pkg: github.com/rocketmqgo/rocketmq-go/msgtrace
              desc: telemetry is the user's choice

        without-the-broker:
          files:
            - "${base-path}/remote/**"
            - "${base-path}/internal/**"
            - "${base-path}/producer/**"
            - "${base-path}/consumer/**"
            - "${base-path}/admin/**"
            - "${base-path}/msgtrace/**"
            - "${base-path}/otelrocketmq/**"
            - "!${base-path}/internal/test/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/rocketmqgo/rocketmq-go/otelrocketmq/internal
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/broker
              desc: a service must not link the embedded broker
            - pkg: github.com/rocketmqgo/rocketmq-go/otelrocketmq
              desc: telemetry is the user's choice

        public-api-only:
          files:
            - "${base-path}/cmd/**"
            - "${base-path}/examples/**"
            - "${base-path}/otelrocketmq/**"
            - "!$test"
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal
              desc: these use the library as its users do

        test-support:
          files:
            - $all
            - "!${base-path}/internal/test/**"
            - "!${base-path}/benchmark/**"
            - "!${base-path}/interop/**"
            - "!$test"
          list-mode: lax
          deny:
            - pkg: github.com/rocketmqgo/rocketmq-go/internal/test/
              desc: for tests and benchmarks only
            - pkg: github.com/golang/mock
              desc: for tests only

        peers:
          files: [$all, "!${base-path}/benchmark/**", "!${base-path}/interop/**"]
          list-mode: lax
          deny:
            - pkg: github.com/apache/rocketmq-client-go
              desc: it would enter our users' go.mod; use it in interop or benchmark
            - pkg: go.opentelemetry.io/otel/sdk
              desc: it would enter our users' go.mod; use it in interop or benchmark
