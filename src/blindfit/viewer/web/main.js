// Start-up: show the shot that the file holds, or else ask the server for its shots.

let view = null,
  list = null,
  loading = false;

function showScene(scene) {
  view?.play(false);
  view = new ShotView(scene);
}

function showFailure(error, name = "") {
  view?.play(false);
  view = null;
  for (const id of ["panels", "legend", "machine"]) byId(id).replaceChildren();
  byId("viewer").className = "";
  byId("name").textContent = name;
  byId("controls").hidden = true;
  byId("message").textContent = error.message;
}

async function request(route) {
  const response = await fetch(`${location.pathname.replace(/\/$/, "")}/${route}`).catch(() => {
    throw new Error("The server has stopped. Run blindfit view again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** One request at a time, for the latest choice, so that a held key does not queue up shots. */
async function loadChosen() {
  if (loading) return;
  loading = true;
  byId("viewer").classList.add("loading");
  for (let position; position !== list.chosen;) {
    position = list.chosen;
    try {
      const scene = await decodeScene(await (await request(`shots/${position}`)).arrayBuffer());
      if (position === list.chosen) showScene(scene);
    } catch (error) {
      if (position === list.chosen) showFailure(error, list.names[position]);
    }
  }
  history.replaceState(null, "", `#${list.chosen}`);
  loading = false;
}

async function start() {
  const payload = byId("payload").textContent;
  if (payload) return showScene(await decodeScene(fromBase64(payload)));
  const { names, first } = await (await request("shots")).json();
  const remembered = parseInt(location.hash.slice(1), 10);
  list = new ShotList(names, loadChosen);
  list.choose(remembered in names ? remembered : first);
}

addEventListener("keydown", (event) => {
  const vertical = ["ArrowUp", "ArrowDown"].includes(event.key),
    { target } = event;
  const typing =
    (target === byId("filter") && !vertical) || (target === byId("measure") && vertical);
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = view?.action(event) ?? list?.action(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("resize", () => {
  view?.layOut();
  list?.draw();
});
start().catch(showFailure);
