package clientid

import "testing"

func TestIDsOfOtherClientsMayConsumeAnything(t *testing.T) {
	for id, ours := range map[string]bool{
		"10.0.0.7@4242#1798700630799": false,
		"host@4242#N4XQ2LZ7KD@rmqgo":  true,
		"pod@v2+pop@rmqgo":            true,
		"":                            false,
	} {
		if got := Parse(id); got.Plain != id || got.ReadsDescriptions || got.IsDescribed() || !got.MayConsume("orders") || IsOurs(id) != ours {
			t.Errorf("%q is read as %+v", id, got)
		}
	}
}

func FuzzDescriptionIsReadBackWhateverTheName(f *testing.F) {
	f.Add("pod-7", "orders", true, false)
	f.Add("x#n4fq2lb7kd@v2+pop@rmqgo", "pop", false, true)
	f.Add("订单 +@#\xff", "%RETRY%billing", false, false)
	f.Fuzz(func(t *testing.T, name, topic string, pops, ordered bool) {
		serial := NewSerial()
		plain := New(name, serial)
		if got := Parse(plain); got.Plain != plain || got.Serial != serial || !got.ReadsDescriptions || got.IsDescribed() {
			t.Fatalf("%q is read as %+v", plain, got)
		}
		described := Describe(plain, Description{Topics: []string{topic, "refunds"}, Pops: pops, Ordered: ordered})
		got := Parse(described)
		if got.Plain != plain || !IsOurs(described) || got.Pops() != pops || got.Ordered() != ordered || !got.MayConsume(topic) || got.MayConsume(topic+"2") {
			t.Errorf("%q is read as %+v", described, got)
		}
		if swapped := Describe(plain, Description{Topics: []string{"refunds", topic}, Pops: pops, Ordered: ordered}); swapped != described {
			t.Errorf("the order of topics makes %q of %q", swapped, described)
		}
	})
}
