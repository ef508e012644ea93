import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: [".tools/", "bin/", "dist/"] },
  js.configs.recommended,
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
  { files: ["internal/**"], languageOptions: { globals: globals.browser } },
  { files: ["e2e/**", "scripts/**"], languageOptions: { globals: globals.node } },
];
