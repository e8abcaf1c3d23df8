// The one rule of all filters: what a row shows can be typed, whatever the case, spaces and hyphens.

/** The items whose `texts(item)`, strings or elements, hold the phrase, or each of a list of phrases. */
export function fitting(items, wanted, texts) {
  const phrases = [wanted].flat().map(squeezed).filter(Boolean);
  if (!phrases.length) return items;
  return items.filter((item) => {
    const text = strings(texts(item)).map(squeezed).join("\n");
    return phrases.every((phrase) => text.includes(phrase));
  });
}

function strings(content) {
  if (content instanceof Text) return [content.data];
  if (content instanceof Node) return strings([...content.childNodes]);
  return Array.isArray(content) ? content.flatMap(strings) : [content || ""];
}

function squeezed(text) {
  return text.toLowerCase().replace(/[\s-]/g, "");
}
