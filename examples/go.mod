module github.com/weft/weft/examples

go 1.26.0

require github.com/weft/weft v0.0.0

require golang.org/x/sys v0.50.0 // indirect

replace github.com/weft/weft => ../
