// The story in the making. It is saved at every change, so a reload loses nothing.
import { recall, remember } from "./common.js";

const KEY = "taleframe-draft", VERSION = 1, UNDO_STEPS = 30;

// A photo is { id, name, passage, edited, avoid }. The pool holds the ids that the photos were chosen from.
const blank = () => ({ title: "", topic: "", photos: [], pool: [], uploaded: [], past: [], ticket: null, writing: -1, toldAs: "" });

const saved = recall(KEY);
export const draft = saved?.version === VERSION ? saved : { version: VERSION, model: "", voice: "", ...blank() };

// Another tab has changed it.
export const reload = () => Object.assign(draft, recall(KEY));
export const save = () => remember(KEY, draft);
export const clear = () => Object.assign(draft, blank());
export const ids = () => draft.photos.map((photo) => photo.id);
export const untold = (photo) => ({ ...photo, passage: "", edited: false, avoid: [] });

// Call it before each change that Undo should take back.
export function checkpoint() {
  const { photos, pool, topic } = structuredClone({ ...draft, past: null });
  draft.past = [...draft.past, { photos, pool, topic }].slice(-UNDO_STEPS);
}

export const undo = () => Object.assign(draft, draft.past.pop());

export function move(from, to) {
  draft.photos.splice(to, 0, ...draft.photos.splice(from, 1));
}
