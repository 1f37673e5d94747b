module github.com/weft/weft/libfabric

go 1.26.0

require (
	github.com/weft/weft v0.0.0
	golang.org/x/sys v0.50.0
)

require (
	github.com/ebitengine/purego v0.11.3 // indirect
	go.uber.org/goleak v1.3.0 // indirect
)

replace github.com/weft/weft => ../
