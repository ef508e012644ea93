package wire

const MemoLife, EntryWeight = memoLife, entryWeight

func NewMemoOf(budget int) *Memo {
	m := NewMemo()
	m.budget = budget
	return m
}

func (m *Memo) Weight() int { return m.weight }
