package javahash

import "testing"

func TestAgreesWithJava(t *testing.T) {
	for text, want := range map[string]int32{
		"": 0, "TagA": 2598919, "Aa": 2112, "BB": 2112, "order-1001": 708180863, "订单": 1129459, "😀": 1772899,
	} {
		if got := String(text); got != want {
			t.Errorf("String(%q) = %d, want %d", text, got, want)
		}
	}
}
