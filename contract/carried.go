package contract

import "fmt"

// abridgement warns that the carried messages are not all that was said.
func (n Notes) abridgement() string {
	const warning = "Some earlier messages are shortened or left out here, and may correct those shown."
	switch {
	case !n.Abridged:
		return ""
	case n.Recall:
		return warning + " You can recall them.\n"
	}
	return warning + "\n"
}

// Attachments ends a carried message that had images or files, of which some
// follow the notes and some are gone.
func Attachments(attached, gone int) (text string) {
	if attached > 0 {
		text += fmt.Sprintf("\n[images or files of this message that are attached after these notes: %d]", attached)
	}
	if gone > 0 {
		text += fmt.Sprintf("\n[images or files of this message that were removed and cannot be shown again: %d]", gone)
	}
	return text
}
