package admin

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"
)

func TestMarksGiveEachLettersLastResendWhateverTheClockDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		b := blockMarks{blockID: blockID{queueID: random.IntN(markedQueues), first: random.Int64N(1<<40) * blockSize}}
		stored := time.UnixMilli(1 + random.Int64N(1<<41))
		var letters [blockSize]Message
		for i := range letters {
			letters[i].QueueOffset, letters[i].StoreTime = b.first+int64(i), stored.Add(time.Duration(i)*time.Millisecond)
		}
		for range 100 {
			var chosen []*Message
			for _, i := range random.Perm(blockSize)[:1+random.IntN(1+random.IntN(1+random.IntN(blockSize)))] {
				chosen = append(chosen, &letters[i])
			}
			slot, added := b.add(chosen, stored.Add(time.Duration(random.IntN(2000)-1000)*time.Millisecond))
			decoded, err := decodeMark(added.encode())
			if key := b.key(slot); err != nil || decoded != added || slot >= blockSize || key < resendKeys || key >= 1<<30 {
				t.Fatalf("%+v in slot %d came back as %+v (%v)", added, slot, decoded, err)
			}
			if slot == len(b.slots) {
				b.slots = append(b.slots, mark{})
			}
			b.slots[slot] = decoded
			for _, m := range chosen {
				if !time.UnixMilli(added.millis).After(m.Resent) {
					t.Fatalf("the resend after %v is at %d", m.Resent, added.millis)
				}
				m.Resent = time.UnixMilli(added.millis)
			}
			for i := range letters {
				if got := b.resent(&letters[i]); !got.Equal(letters[i].Resent) {
					t.Fatalf("letter %d was resent at %v, want %v", i, got, letters[i].Resent)
				}
			}
		}
	}
}

func TestAMarkKeepsItsStoredFormAndRefusesAnotherVersion(t *testing.T) {
	if got, err := decodeMark(0x2c00_0000_03e8_0005); err != nil || got != (mark{lap: 3, millis: 1000, letters: 5}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := decodeMark(0x4c00_0000_03e8_0005); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func FuzzPlanTokens(f *testing.F) {
	f.Add(ResetPlan{Group: "g", Topic: "t", Moves: []Move{{From: -1, To: 3}}, id: 1}.Token())
	f.Add(ResendPlan{Group: "g", Letters: 1, ranges: []letterRange{{Broker: "b", Last: 2}}}.Token())
	f.Fuzz(func(t *testing.T, token string) {
		if plan, err := ParseResetPlan(token); err == nil {
			if again, err := ParseResetPlan(plan.Token()); err != nil || again.Token() != plan.Token() {
				t.Errorf("%+v became %+v (%v)", plan, again, err)
			}
		}
		if plan, err := ParseResendPlan(token); err == nil {
			if again, err := ParseResendPlan(plan.Token()); err != nil || again.Token() != plan.Token() {
				t.Errorf("%+v became %+v (%v)", plan, again, err)
			}
		}
	})
}
