const { configs } = require("@eslint/js");
const globals = require("globals");

// The console's only way to make elements from text is dom.js.
const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

module.exports = [
  configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error",
    "no-unused-vars": ["error", { varsIgnorePattern: "^_$" }] } },
  { files: ["**/*.cjs", "**/harness.js"],
    languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["**/harness.js"], rules: { "no-unused-vars": ["error", { varsIgnorePattern: "^main$" }] } },
  { files: ["**/console/*.js", "**/scenarios.cjs"], languageOptions: { globals: globals.browser },
    rules: { "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property }))] } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
