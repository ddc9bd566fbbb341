// Narrows galleries to the class chosen in their section's menu, and opens a tile in the viewer.

const FIRST_TILES = 12;

const viewer = document.querySelector(".viewer");
const large = viewer.querySelector(".large");
let opened = { tiles: [], index: 0, total: 0 };

function view(tiles, index, total) {
  index = (index + tiles.length) % tiles.length;
  opened = { tiles, index, total };
  const tile = tiles[index];
  const closeUp = tile.querySelector("svg");
  const picture = closeUp.cloneNode(true);
  if (tile.dataset.scene) {
    picture.setAttribute("viewBox", `0 0 ${tile.dataset.size}`);
    picture.querySelector("image").remove();
    const scene = picture.querySelector("use");
    scene.setAttribute("href", `#scene-${tile.dataset.scene}`);
    scene.parentNode.replaceWith(scene);
  }
  large.replaceChildren(picture);
  const details = viewer.querySelector("figure");
  details.replaceChildren(tile.querySelector("figcaption").cloneNode(true));
  if (tile.dataset.scene) details.append(closeUp.cloneNode(true));
  viewer.style.setProperty("--tone", getComputedStyle(tile).getPropertyValue("--tone"));
  viewer.querySelector("output").textContent =
    `${index + 1} of ${tiles.length}` + (total > tiles.length ? ` (${count(total)} in all)` : "");
}

const count = (number) => number.toLocaleString("en");
const turn = (by) => view(opened.tiles, opened.index + by, opened.total);

for (const button of viewer.querySelectorAll("[data-turn]")) {
  button.addEventListener("click", () => turn(Number(button.dataset.turn)));
}
viewer.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") turn(key === "ArrowLeft" ? -1 : 1);
});

for (const gallery of document.querySelectorAll(".gallery")) {
  const menu = gallery.closest("section").querySelector("select");
  const isChosen = (group) => !menu?.value || group === menu.value;
  const tiles = [...gallery.querySelectorAll(".tile")];
  const more = gallery.querySelector(".more");
  let chosen, total;

  const narrow = (most) => {
    chosen = tiles.filter((tile) => isChosen(tile.dataset.group));
    total = JSON.parse(gallery.dataset.totals).reduce((sum, [group, n]) => sum + n * isChosen(group), 0);
    const shown = chosen.slice(0, most);
    for (const tile of tiles) tile.hidden = !shown.includes(tile);
    more.hidden = shown.length === chosen.length;
    gallery.querySelector(".count").textContent = total ? `${shown.length} of ${count(total)}` : "None";
  };

  for (const tile of tiles) {
    tile.querySelector("button").addEventListener("click", () => {
      view(chosen, chosen.indexOf(tile), total);
      viewer.showModal();
    });
  }
  more.addEventListener("click", () => narrow(Infinity));
  menu?.addEventListener("change", () => narrow(FIRST_TILES));
  narrow(FIRST_TILES);
}
