const js = require("@eslint/js");

const globals = {
  TextDecoder: "readonly",
  TextEncoder: "readonly",
  atob: "readonly",
  btoa: "readonly",
  console: "readonly",
};

const rules = { "no-unused-vars": ["error", { argsIgnorePattern: "^_" }] };

module.exports = [js.configs.recommended, { languageOptions: { globals }, rules }];
