// An element with data-key is what that key clicks. Those of class "stop" are where j and k go.
function move(by) {
  const stops = [...document.querySelectorAll(".stop")];
  const here = document.activeElement;
  const side = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const beyond = stops.filter((stop) => here.compareDocumentPosition(stop) & side);
  beyond.at(by > 0 ? 0 : -1)?.focus();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const control = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === event.key);
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (control?.matches("input")) control.focus();
  else if (control) control.click();
  else return;
  event.preventDefault();
});

addEventListener("click", ({ target }) => {
  if (target.id !== "expand") return;
  const steps = [...document.querySelectorAll("details.step")];
  const open = steps.some((step) => !step.open);
  for (const step of steps) step.open = open;
});
