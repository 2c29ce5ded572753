// The rating page. The server knows where each rater is, so a reload carries on from there.
import { $, ask, copyOf, pause, recall, remember } from "./common.js";

const PROLIFIC = "https://app.prolific.com/submissions/complete?cc=";
const RETRY_MILLISECONDS = 1500;

const query = new Map([...new URLSearchParams(location.search)].map(([key, value]) => [key.toUpperCase(), value.trim()]));
// Prolific's preview leaves its {{%PLACEHOLDERS%}} unfilled, which would make all previews one rater.
const given = (key) => (query.get(key)?.includes("{{") ? "" : (query.get(key) ?? ""));
const visitor = {
  participant: given("PROLIFIC_PID") || given("PARTICIPANT") || anonymous(),
  session: [given("STUDY_ID"), given("SESSION_ID")].join(" ").trim(),
};
const form = $("#story form"), complain = (message) => ($("#problem").textContent = message);
let current, sending = false;

function anonymous() {
  const id = recall("taleframe-rater") ?? `anonymous-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  remember("taleframe-rater", id);
  return id;
}

// Through a restart of the server too. It keeps a rating once, however often that is sent.
async function insist(path, body) {
  for (; ; await pause(RETRY_MILLISECONDS)) {
    try {
      const answer = await ask(path, body);
      complain("");
      return answer;
    } catch (error) {
      complain(error.status ? error.message : "The connection is lost. Please wait: nothing needs doing twice.");
      $("#problem").scrollIntoView({ block: "nearest" });
      if (error.status && error.status !== 503) throw error;
    }
  }
}

async function advance(path, body) {
  if (sending) return;
  sending = true;
  try {
    show(await insist(path, body));
  } finally {
    sending = false;
  }
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function turnTo(page) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== page;
  $(`#${page} h1`).focus();
  scrollTo(0, 0);
}

function show(page) {
  current = page;
  if (page.page === "story") showStory(page);
  if (page.page === "finished") {
    $("#code").textContent = page.code;
    Object.assign($("#prolific"), { hidden: !given("PROLIFIC_PID"), href: PROLIFIC + encodeURIComponent(page.code) });
  }
  turnTo(page.step === 0 ? "instructions" : page.page);
}

function showStory({ practice, number, of, photos, story, note, step }) {
  $("#story h1").textContent = `${practice ? "Practice" : "Story"} ${number} of ${of}`;
  Object.assign($("#story progress"), { max: of, value: number - 1 });
  const links = photos.map((photo, at) => {
    const link = element("a", { href: `photos/${photo}.jpg`, target: "_blank", title: "Enlarge" });
    link.append(element("img", { src: link.href, alt: `Photo ${at + 1} of ${photos.length}` }));
    return link;
  });
  $("#photos").replaceChildren(...links);
  $("#text").textContent = story;
  const begins = number === 1 && step > 0 ? "The practice is over. Your ratings count from here on." : "";
  $("#note").textContent = practice ? note || "This one is for practice, and does not count." : begins;
  form.reset();
}

function build(texts) {
  document.title = $("#consent h1").textContent = texts.title;
  for (const [page, text] of Object.entries({ consent: texts.consent, instructions: texts.instructions, finished: texts.thanks })) {
    $(`#${page} .prose`).append(...text.trim().split(/\n\s*\n/).map((textContent) => element("p", { textContent })));
  }
  for (const [name, scale] of Object.entries(texts.scales)) {
    const field = Object.assign(copyOf("#scale"), { name }), ends = { 1: scale.low, 5: scale.high };
    $("b", field).textContent = scale.name;
    $("legend span", field).textContent = scale.question;
    [$(".ends span", field).textContent, $(".ends span + span", field).textContent] = [scale.low, scale.high];
    for (const value of [1, 2, 3, 4, 5]) {
      const point = copyOf("#point");
      Object.assign($("input", point), { name, value, ariaLabel: ends[value] ? `${value}: ${ends[value]}` : value });
      $("span", point).textContent = value;
      $(".points", field).append(point);
    }
    $("#scales").append(field);
    const meaning = `${scale.question} 1: ${scale.low}. 5: ${scale.high}.`;
    $("dl").append(element("dt", { textContent: scale.name }), element("dd", { textContent: meaning }));
  }
}

form.onsubmit = (event) => {
  event.preventDefault();
  const lacking = [...form.querySelectorAll("fieldset:not(:has(:checked))")];
  for (const field of lacking) field.classList.add("lacking");
  if (lacking.length) {
    complain(`Please rate ${lacking.map((field) => $("b", field).textContent).join(", ")}.`);
    return $("input", lacking[0]).focus();
  }
  const scores = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, Number(value)]));
  advance("api/rate", { key: current.key, step: current.step, scores });
};
form.onchange = ({ target }) => target.closest("fieldset").classList.remove("lacking");
// A digit chooses that point of the scale in focus.
form.onkeydown = ({ key, target }) => {
  const point = /^[1-5]$/.test(key) && target.closest("fieldset")?.querySelector(`[value="${key}"]`);
  if (point) point.click(), point.focus();
};
$("#agree").onclick = () => advance("api/visit", { ...visitor, consent: true });
$("#decline").onclick = () => turnTo("declined");
$("#begin").onclick = () => turnTo("story");
$("#help").onclick = () => (($("#begin").textContent = "Back to the story"), turnTo("instructions"));

build(await insist("api/texts"));
advance("api/visit", visitor);
