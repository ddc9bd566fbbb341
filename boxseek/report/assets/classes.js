// Moves each curve's dot among the thresholds that classes.py lists, and shows their figures.

const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

for (const card of document.querySelectorAll("[data-points]")) {
  const points = JSON.parse(card.dataset.points);
  const curve = card.querySelector(".curve");
  let at;

  const show = (index) => {
    at = Math.max(0, Math.min(index, points.length - 1));
    const [x, y, threshold, precision, recall] = points[at];
    card.querySelector(".dots").setAttribute("d", `M${x} ${y}h0`);
    card.querySelector("output code").textContent = `--confidence ${threshold}`;
    card.querySelector("output span").textContent = `precision\u00a0${precision}, recall\u00a0${recall}`;
  };
  const showNearest = ({ clientX, clientY }) => {
    const toChart = curve.querySelector("svg").getScreenCTM().inverse();
    const pointer = new DOMPoint(clientX, clientY).matrixTransform(toChart);
    const distances = points.map(([x, y]) => Math.hypot(x - pointer.x, y - pointer.y));
    show(distances.indexOf(Math.min(...distances)));
  };

  curve.addEventListener("pointerdown", showNearest);
  curve.addEventListener("pointermove", showNearest);
  curve.addEventListener("keydown", (event) => {
    if (!KEY_STEPS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(at + KEY_STEPS[event.key]);
  });
  show(Number(card.dataset.start));
}
