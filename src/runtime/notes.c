#include "runtime/notes.h"

// A storage's word holds the element type above the note.
enum { NOTE_BITS = 8, NOTE_MASK = (1 << NOTE_BITS) - 1, REFUSED = -1 };

rp_note rp_note_of(const rp_buffer_storage *storage, rp_element element) {
  int word = atomic_load(&storage->note);
  return word != REFUSED && word >> NOTE_BITS == (int)element ? word & NOTE_MASK : RP_NOTE_NONE;
}

void rp_keep_note(rp_buffer_storage *storage, rp_element element, rp_note note) {
  int seen = atomic_load(&storage->note), word = (int)element << NOTE_BITS | (int)note;
  while (!storage->is_view && seen != REFUSED && seen != word)
    if (atomic_compare_exchange_weak(&storage->note, &seen, word)) return;
}

void rp_refuse_notes(rp_buffer_storage *storage) { atomic_store(&storage->note, REFUSED); }

void rp_accept_notes(rp_buffer_storage *storage) {
  if (atomic_load(&storage->note) == REFUSED) atomic_store(&storage->note, RP_NOTE_NONE);
}
