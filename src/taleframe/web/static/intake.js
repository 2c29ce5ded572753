// From dropped or picked files to photos on the server. A file travels as { file, name }.
import { send } from "./common.js";

const AT_ONCE = 2;

// Names begin below the folder, which is where a download that links to them belongs.
const below = (path) => path.replace(/^\/?[^/]*\//, "");

export const picked = (input) =>
  [...input.files].map((file) => ({ file, name: below(file.webkitRelativePath) || file.name }));

export async function dropped(transfer) {
  const loose = [...transfer.files].map((file) => ({ file, name: file.name }));
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry?.()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return { files: loose, folder: false };
  const files = [];
  for (const entry of entries) await walk(entry, files);
  const named = (path) => (entries.length > 1 ? path.slice(1) : below(path));
  return { files: files.map(({ file, path }) => ({ file, name: named(path) })), folder: true };
}

async function walk(entry, files) {
  if (entry.isFile) {
    files.push({ file: await new Promise((...ends) => entry.file(...ends)), path: entry.fullPath });
    return;
  }
  const reader = entry.createReader();
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const child of some) await walk(child, files);
  }
}

// Calls `arrived` with each photo, or with nothing for a file that is passed over. Returns what went wrong.
export async function upload(files, mostBytes, signal, arrived) {
  const waiting = [...files], problems = [];

  async function one({ file, name }) {
    if (file.size > mostBytes) throw new Error(`${name} is over the limit of ${mostBytes / 2 ** 20} MB.`);
    const answer = await send(`api/photos?name=${encodeURIComponent(name)}`, file);
    return answer.status === 204 ? null : answer.json();
  }

  async function lane() {
    while (waiting.length && !signal.aborted) {
      const photo = await one(waiting.shift()).catch((error) => {
        problems.push(error.message);
        if ([0, 401, 507].includes(error.status)) waiting.length = 0; // the rest would fail too
      });
      arrived(photo);
    }
  }

  await Promise.all(Array.from({ length: AT_ONCE }, lane));
  return [...new Set(problems)];
}
