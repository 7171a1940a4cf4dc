"""Where the masks overruled the model. `bans.py` measures it, and `notes.py` keeps what is worth telling."""

from structured_output.overruling.bans import Ban, ban_in, bans_in
from structured_output.overruling.cures import FOR_NO_CHOICE
from structured_output.overruling.notes import Note, notes_on

__all__ = ["FOR_NO_CHOICE", "Ban", "Note", "ban_in", "bans_in", "notes_on"]
