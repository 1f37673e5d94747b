package admin

// A field is a part of a record, by its number, which is also that of its bit in a component mask.
type field uint8

// components is a set of fields.
type components uint64

func setOf(fields ...field) (c components) {
	for _, f := range fields {
		c |= 1 << f
	}
	return c
}

// has reports whether c has all of the fields.
func (c components) has(fields ...field) bool { return setOf(fields...)&^c == 0 }

// A layout is where each field of a record starts, in bits, and then where the last ends.
type layout []int

func layoutOf(widths ...int) layout {
	l := layout{0}
	for i, width := range widths {
		l = append(l, l[i]+width)
	}
	return l
}

// blank returns a record of zeros, padded to whole words of 8 bytes.
func (l layout) blank() []byte { return make([]byte, (l[len(l)-1]+63)/64*8) }

// span returns the bytes that a field is in, and how many bits of the last come after it.
func (l layout) span(record []byte, f field) (bytes []byte, after int) {
	return record[l[f]/8 : (l[f+1]+7)/8], -l[f+1] & 7
}

func (l layout) ones(f field) uint64 { return 1<<(l[f+1]-l[f]) - 1 }

// get returns a field that lies within 8 bytes.
func (l layout) get(record []byte, f field) (v uint64) {
	bytes, after := l.span(record, f)
	for _, b := range bytes {
		v = v<<8 | uint64(b)
	}
	return v >> after & l.ones(f)
}

// set changes a field that lies within 8 bytes.
func (l layout) set(record []byte, f field, v uint64) {
	bytes, after := l.span(record, f)
	v, mask := v<<after, l.ones(f)<<after
	for i := len(bytes) - 1; i >= 0; i, v, mask = i-1, v>>8, mask>>8 {
		bytes[i] = bytes[i]&^byte(mask) | byte(v&mask)
	}
}

func (l layout) gid(record []byte, f field) gid {
	bytes, _ := l.span(record, f)
	return gid{be.Uint64(bytes), be.Uint64(bytes[8:])}
}

func (l layout) setGID(record []byte, f field, g gid) {
	bytes, _ := l.span(record, f)
	be.PutUint64(bytes, g.prefix)
	be.PutUint64(bytes[8:], g.id)
}

// A pattern is the bits that a record must have.
type pattern struct{ mask, want []byte }

// pattern asks for some fields to be as they are in a record.
func (l layout) pattern(record []byte, c components) pattern {
	p := pattern{l.blank(), record}
	for f := range field(len(l) - 1) {
		for bit := l[f]; c.has(f) && bit < l[f+1]; bit++ {
			p.mask[bit/8] |= 0x80 >> (bit % 8)
		}
	}
	return p
}

func (p pattern) matches(record []byte) bool {
	for i := 0; i < len(p.mask); i += 8 {
		if (be.Uint64(record[i:])^be.Uint64(p.want[i:]))&be.Uint64(p.mask[i:]) != 0 {
			return false
		}
	}
	return true
}

// impose makes a record match.
func (p pattern) impose(record []byte) {
	for i, mask := range p.mask {
		record[i] = record[i]&^mask | p.want[i]&mask
	}
}
