/** Characters that a terminal would obey, or that break a line or turn its text around. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu

/** Spells those characters as JSON does. So it leaves one line of JSON valid, and meaning the same. */
export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => {
    const escaped = JSON.stringify(character).slice(1, -1)
    return escaped === character ? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}` : escaped
  })
