// Keeps, with a buffer's storage, what runs have found out about its elements (base/abi.h). A note
// lasts until the storage is written, or until its address goes to the client, who might write it.
//
// Any thread may call.
#pragma once

#include "base/abi.h"
#include "runtime/buffer.h"

// Of the storage's contents, as elements of this type.
rp_note rp_note_of(const rp_buffer_storage *storage, rp_element element);
// Does nothing if the client can write the storage.
void rp_keep_note(rp_buffer_storage *storage, rp_element element, rp_note note);

// From now on, until the client donates the storage and so gives up its address.
void rp_refuse_notes(rp_buffer_storage *storage);
void rp_accept_notes(rp_buffer_storage *storage);
