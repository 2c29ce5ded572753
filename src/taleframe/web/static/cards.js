// The photos with their passages, and moving them by pointer.
import { $, copyOf } from "./common.js";
import { draft } from "./draft.js";

const list = $("#cards"), cards = new Map(), SCROLL_MARGIN = 70;
const placeOf = (node) => [...list.children].indexOf(node.closest("li"));

export const cardAt = (place) => list.children[place];

// `offers` says whether the storyteller can `carryOn` from a passage, and give `another`.
export function showCards(busy, writing, offers) {
  const focused = document.activeElement;
  for (const [id, card] of cards) {
    if (!draft.photos.some((photo) => photo.id === id)) cards.delete(id), card.remove();
  }
  draft.photos.forEach((photo, place) => {
    if (!cards.has(photo.id)) cards.set(photo.id, newCard(photo));
    const card = cards.get(photo.id);
    if (cardAt(place) !== card) list.insertBefore(card, cardAt(place));
    card.classList.toggle("writing", place === writing);
    fill(card, photo, place, busy, offers);
  });
  if (list.contains(focused) && document.activeElement !== focused) focused.focus();
}

function newCard(photo) {
  const card = copyOf("#card");
  $("img", card).onerror = () => card.classList.add("gone");
  $("img", card).src = `api/photos/${photo.id}`;
  return card;
}

function fill(card, photo, place, busy, offers) {
  const number = place + 1, last = number === draft.photos.length, text = $("textarea", card);
  const carryOn = offers.carryOn && photo.edited && !last && photo.passage.trim() !== "";
  Object.assign($("img", card), { alt: `Photo ${number}: ${photo.name}`, title: photo.name });
  if (text.value !== photo.passage) text.value = photo.passage;
  Object.assign(text, { readOnly: busy, ariaLabel: `Passage ${number}`, placeholder: busy ? "" : "Not told yet" });
  const buttons = {
    remove: { ariaLabel: `Remove photo ${number}`, disabled: busy },
    earlier: { ariaLabel: `Move photo ${number} earlier`, disabled: busy || place === 0 },
    later: { ariaLabel: `Move photo ${number} later`, disabled: busy || last },
    carryOn: { ariaLabel: `Carry on from passage ${number}`, disabled: busy, hidden: !carryOn },
    another: { ariaLabel: `Another passage ${number}`, disabled: busy, hidden: carryOn || !offers.another || !photo.passage },
  };
  for (const [name, state] of Object.entries(buttons)) Object.assign($(`[data-do="${name}"]`, card), state);
}

// `actions` has a function for each button, and `edit`, `mayMove` and `move`.
export function listen(actions) {
  list.addEventListener("click", ({ target }) => actions[target.dataset.do]?.(placeOf(target)));
  list.addEventListener("input", ({ target }) => actions.edit(placeOf(target), target.value));
  list.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("textarea") || event.isComposing) return;
    event.preventDefault();
    $('[data-do="carryOn"]:not([hidden])', event.target.closest("li"))?.click();
  });
  // A finger drags by the grip alone, so that it can still scroll by the photo.
  list.addEventListener("pointerdown", (event) => {
    const handle = event.pointerType === "mouse" ? ".plate" : ".grip";
    if (event.button || event.target.matches("button") || !event.target.closest(handle)) return;
    if (actions.mayMove()) drag(event.target.closest("li"), event.pointerId, actions.move);
  });
}

function drag(card, pointer, move) {
  const over = new AbortController(), on = (name, handler) => list.addEventListener(name, handler, over);
  let first = true;
  list.setPointerCapture(pointer);
  card.classList.add("dragged");
  on("pointermove", ({ clientX, clientY }) => {
    const plate = document.elementFromPoint(clientX, clientY)?.closest("#cards .plate");
    if (plate && !card.contains(plate)) move(placeOf(card), placeOf(plate), first), (first = false);
    if (clientY < SCROLL_MARGIN || clientY > innerHeight - SCROLL_MARGIN) scrollBy(0, clientY < SCROLL_MARGIN ? -20 : 20);
  });
  on("lostpointercapture", ({ target }) => {
    if (target === list) card.classList.remove("dragged"), over.abort();
  });
}
