package collective

import (
	"encoding/json"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// Ranks of different releases share a job for as long as these stay, with protocolVersion.
func TestTheMessagesOfAGroupStay(t *testing.T) {
	Equal(t, "a hello", string(Must(json.Marshal(hello{protocolVersion, "j", 1, 2, member{"m", "h", "t", "3", "4"}, true}))),
		`{"version":1,"job":"j","rank":1,"size":2,"member":{"memory":"m","host":"h","token":"t","program":"3","group":"4"},"gives_up":true}`)
	Equal(t, "a welcome", string(Must(json.Marshal(welcome{[]member{{}}, "e"}))), `{"members":[{"token":"","program":"","group":""}],"error":"e"}`)
	Equal(t, "a rankAddr", string(Must(json.Marshal(rankAddr{1, "2"}))), `{"rank":1,"port":"2"}`)
	SameBytes(t, "a notice", weft.Bytes(notice{rank: 7, cause: gaveUp, after: 258, awaited: 1}.words()[:]),
		"0700000000000000 0300000000000000 0201000000000000 0100000000000000")
	Equal(t, "the causes", [...]cause{lost, closed, gaveUp, shrinks, failed, greets}, [...]cause{1, 2, 3, 4, 5, 6})
	Equal(t, "the tags", [...]int{tagData, tagNotice, tagMemory, tagSurvivor, tagProposal, tagCommit}, [...]int{1, 2, 3, 4, 5, 6})
	Equal(t, "a digest", digest("job", "2"), "775c82ec01ee82ab3e88df7f")
}
