// Small helpers for the page's elements. Text is only ever set as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Call `apply` with a control now, and whenever it changes. */
export function bind(id, apply) {
  $(id).addEventListener("input", () => apply($(id)));
  apply($(id));
}

/** The largest of 1, 2 or 5 times a power of ten that is no more than `value`. */
export function roundDown(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return Number((decade * [5, 2, 1].find((step) => step * decade <= value * 1.000001)).toPrecision(1));
}
