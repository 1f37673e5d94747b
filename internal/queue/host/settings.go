package host

import (
	"cmp"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

const (
	defaultMaxItems = 1024
	defaultMaxBytes = 64 << 20

	mostItems     = min(1<<24, math.MaxInt>>11)
	mostBytes     = min(1<<40, codec.BeyondLimits/4)
	mostPoolBytes = 4*mostBytes - 1
)

// settings is those of one queue.
type settings codec.Settings

// readSettings returns valid settings, with the defaults that do not depend on the pool filled in.
func readSettings(d *codec.Decoder) (settings, error) {
	decoded, err := d.Settings()
	s := settings(decoded)
	if err := cmp.Or(err, s.check()); err != nil {
		return s, err
	}
	s.MaxItems, s.MaxBytes = cmp.Or(s.MaxItems, defaultMaxItems), cmp.Or(s.MaxBytes, defaultMaxBytes)
	return s, codec.Within("MaxItemSize", s.MaxItemSize, s.MaxBytes)
}

func (s *settings) check() error {
	open := s.Tokens.Grant(codec.Digest{})
	switch {
	case s.WhenFull > codec.Overwrite:
		return codec.Because(codec.ErrInvalid, "WhenFull is none of Block, Fail and Overwrite")
	case s.MaxAge < 0:
		return codec.Because(weft.ErrOutOfRange, "MaxAge is negative")
	case s.MaxHold < 0:
		return codec.Because(weft.ErrOutOfRange, "MaxHold is negative")
	case s.DeadLetterID != 0 && s.MaxDeliveries == 0:
		return codec.Because(codec.ErrInvalid, "DeadLetter needs MaxDeliveries")
	case s.SharePoolID != 0 && s.PoolBytes != 0:
		return codec.Because(codec.ErrInvalid, "PoolBytes and SharePool exclude each other")
	case open != codec.AllRights && open&codec.CanManage != 0:
		return codec.Because(codec.ErrInvalid, "a token to put or get needs one to manage too")
	}
	return cmp.Or(
		codec.Within("MaxItems", s.MaxItems, mostItems), codec.Within("MaxBytes", s.MaxBytes, mostBytes),
		codec.Within("MaxDeliveries", s.MaxDeliveries, math.MaxInt32/8), codec.Within("PoolBytes", s.PoolBytes, mostPoolBytes))
}

// poolSize returns that of a pool of the queue's own.
func (s *settings) poolSize() int {
	full := int64(s.MaxBytes) + int64(s.MaxItems)*alignment
	return aligned(cmp.Or(s.PoolBytes, int(min(2*full, mostPoolBytes))))
}

func (s *settings) completeItemSize(poolSize int) error {
	largest := min(s.MaxBytes, poolSize)
	s.MaxItemSize = cmp.Or(s.MaxItemSize, largest)
	return codec.Within("MaxItemSize", s.MaxItemSize, largest)
}
