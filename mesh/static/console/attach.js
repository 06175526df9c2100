// Uploads the files that are chosen, dropped or pasted into a form, and gives the form their ids.

export function enableAttaching() {
  const field = document.querySelector("[data-attach]");
  if (!field) return;
  const form = field.closest("form");
  const picker = field.querySelector("[type=file]");
  const chips = field.querySelector("ul");
  const uploads = new Set();

  function attach(files) {
    const problem = problemWith(files, chips.children.length, field.dataset);
    showProblem(field, problem);
    if (problem) return;
    for (const file of files) {
      const chip = chips.appendChild(field.querySelector("template").content.firstElementChild.cloneNode(true));
      const uploading = upload(field, chip, file).finally(() => uploads.delete(uploading));
      uploads.add(uploading);
    }
  }

  function attachFrom(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    attach([...files]);
  }

  // Send waits for the files, and nothing goes if one of them fails.
  async function waitForUploads(event) {
    if (!uploads.size) return showProblem(field, null);
    event.preventDefault();
    event.stopImmediatePropagation();
    if ((await Promise.all(uploads)).every(Boolean)) form.requestSubmit();
  }

  // Unfold listens to every file input, and fails where it finds none of its own markup.
  function attachChosen(event) {
    event.stopPropagation();
    attach([...picker.files]);
    picker.value = "";
  }

  field.addEventListener("change", attachChosen, { capture: true });
  chips.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    remove(field, target.closest("li"));
    picker.focus();
  });
  form.addEventListener("paste", (event) => {
    // Text that is copied from a document often comes with a picture of itself.
    const isFromDocument = ["text/plain", "text/html"].every((type) => event.clipboardData.types.includes(type));
    if (!isFromDocument) attachFrom(event, event.clipboardData);
  });
  document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", (event) => attachFrom(event, event.dataTransfer));
  form.addEventListener("submit", waitForUploads, { capture: true });
}

function problemWith(files, attached, { mostBytes, mostFiles }) {
  const bytes = (count) => Number(count).toLocaleString("en");
  const large = files.find(({ size }) => size > mostBytes);
  if (large) return `${large.name} has ${bytes(large.size)} bytes and the limit is ${bytes(mostBytes)}; compress or split it.`;
  if (attached + files.length > mostFiles) return `A message takes at most ${mostFiles} attachments; send the others in another.`;
  return null;
}

// Says whether the message may go: the file is there, or was taken off meanwhile.
async function upload(field, chip, file) {
  chip.querySelector("bdi").textContent = file.name;
  try {
    const { id, url, problem } = await post(field, "", { filename: file.name, size: file.size });
    if (problem) throw new Error(problem);
    chip.querySelector("input").value = id;
    await put(url, file, chip);
    chip.querySelector("progress").hidden = true;
    return true;
  } catch ({ message }) {
    const isWanted = chip.isConnected;
    if (isWanted) showProblem(field, `${file.name} was not attached. ${message}`);
    remove(field, chip);
    return !isWanted;
  }
}

// Unlike fetch, this tells how far an upload has come.
function put(url, file, chip) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", url);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      chip.querySelector("progress").value = loaded / (total || 1);
      if (!chip.isConnected) request.abort();
    };
    request.onloadend = () => {
      if (request.status === 200) return resolve();
      reject(new Error(request.response?.error?.message ?? "The upload was cut off; choose the file again."));
    };
    request.send(file);
  });
}

function remove(field, chip) {
  const id = chip.querySelector("input").value;
  chip.remove();
  if (id) post(field, `${id}/discard/`, {});
}

function post(field, path, values) {
  const body = new URLSearchParams({ ...values, csrfmiddlewaretoken: field.closest("form").elements.csrfmiddlewaretoken.value });
  return fetch(field.dataset.attach + path, { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ problem: "The hub did not answer; choose the file again." }));
}

function showProblem(field, problem) {
  Object.assign(field.querySelector("[role=alert]"), { textContent: problem ?? "", hidden: !problem });
}
