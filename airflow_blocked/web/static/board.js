// Refreshing in place, and actions. The server renders everything, and text is only ever set as text.
// It loads before the body, so that no control is shown before it works.
(() => {
  const TOAST_SECONDS = 8;
  const byId = (id) => document.getElementById(id);
  const show = (element, text) => Object.assign(element, { textContent: text, hidden: !text });

  // Changes only what differs, so that focus, scrolling and the pointer's target stay as they are.
  function morph(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    // A button is never reused for another action, which the reader may be about to press.
    const keyOf = (node) => node.id || node.dataset?.post || node.nodeName;
    const spare = new Map();
    for (const node of old.childNodes) {
      if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
      spare.get(keyOf(node)).push(node);
    }
    const wanted = [...fresh.childNodes].map((node) => {
      const kept = spare.get(keyOf(node))?.shift();
      if (kept) morph(kept, node);
      return kept ?? node;
    });
    for (const nodes of spare.values()) for (const node of nodes) node.remove();
    let next = old.firstChild;
    for (const node of wanted) {
      if (node === next) next = next.nextSibling;
      else old.insertBefore(node, next);
    }
  }

  let latest = 0;
  async function refresh() {
    const turn = ++latest;
    try {
      const response = await fetch(location.href);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (turn !== latest) return;
      if (!response.ok) throw new Error(page.getElementById("detail")?.textContent ?? response.statusText);
      const focused = document.activeElement;
      morph(byId("main"), page.getElementById("main"));
      if (focused !== document.activeElement) {
        (focused.isConnected ? focused : byId("main")).focus({ preventScroll: true });
      }
      show(byId("stale"), "");
    } catch (error) {
      show(byId("stale"), `This view is out of date, because it could not be refreshed: ${error.message}`);
    }
  }

  async function keepFresh() {
    const isReading = document.querySelector("dialog[open]") || !getSelection().isCollapsed;
    if (byId("live").checked && !document.hidden && !isReading) await refresh();
    setTimeout(keepFresh, document.body.dataset.refresh * 1000);
  }

  let toastTimer;
  function toast(text, isBad) {
    clearTimeout(toastTimer);
    Object.assign(byId("toast"), { textContent: text, className: isBad ? "bad" : "good" });
    toastTimer = setTimeout(() => (byId("toast").textContent = ""), TOAST_SECONDS * (isBad ? 2000 : 1000));
  }

  let busy = false;
  async function post(address, makeBody, onDone, onError) {
    if (busy) return;
    busy = true;
    try {
      const response = await fetch(address, {
        method: "POST",
        headers: { "Content-Type": "application/json", "X-Requested-With": "fetch" },
        body: makeBody(),
      });
      const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
      if (!response.ok) throw new Error(answer.detail);
      onDone();
      toast(answer.message, false);
    } catch (error) {
      onError(error.message);
    }
    busy = false;
    await refresh();
  }

  function bodyOf(form, fixed) {
    const body = { ...fixed };
    for (const field of form.querySelectorAll("[name]")) {
      if (field.type === "checkbox") body[field.name] = field.checked;
      else if (!field.value.trim()) continue;
      else body[field.name] = "json" in field.dataset ? parse(field) : field.value;
    }
    return JSON.stringify(body);
  }

  function parse(field) {
    try {
      // Where the browser can, a number is sent as typed: a long id would lose digits as a float.
      const exact = (_, value, { source } = {}) =>
        typeof value === "number" && source && JSON.rawJSON ? JSON.rawJSON(source) : value;
      return JSON.parse(field.value, exact);
    } catch {
      throw new Error(`The ${field.name} is not JSON. Text needs quotes, as in "yes".`);
    }
  }

  function ask({ dialog: name, post: address, about, body = "{}" }) {
    const dialog = byId(`dialog-${name}`);
    const form = dialog.querySelector("form");
    const problem = dialog.querySelector("[role=alert]");
    const fixed = JSON.parse(body);
    form.reset();
    show(problem, "");
    dialog.querySelector(".about").textContent = about;
    for (const field of form.querySelectorAll("[name]")) if (field.name in fixed) field.value = fixed[field.name];
    form.onsubmit = (event) => {
      event.preventDefault();
      post(address, () => bodyOf(form, fixed), () => dialog.close(), (text) => show(problem, text));
    };
    dialog.showModal();
  }

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-close]")) target.closest("dialog").close();
    const action = target.closest("[data-post]")?.dataset;
    if (action?.dialog) ask(action);
    else if (action) post(action.post, () => "{}", () => {}, (text) => toast(text, true));
  });

  // Filters go in the address, so blank ones are left out.
  document.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });

  document.addEventListener("DOMContentLoaded", () => {
    setTimeout(keepFresh, document.body.dataset.refresh * 1000);
    const root = document.querySelector(".graph .root");
    if (!root) return;
    const graph = root.closest(".graph");
    const [box, view] = [root.getBoundingClientRect(), graph.getBoundingClientRect()];
    if (box.right > view.right) graph.scrollLeft = box.left - view.left - (view.width - box.width) / 2;
    if (box.bottom > view.bottom) graph.scrollTop = box.top - view.top - (view.height - box.height) / 2;
  });
})();
