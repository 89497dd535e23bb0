// Follows the system's light or dark theme until the button is used.

// A browser may forbid storage; the choice then lasts as long as the page.
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function followTheme(button, changed) {
  const dark = matchMedia('(prefers-color-scheme: dark)');
  const {dataset} = document.documentElement;
  let chosen = stored(storage => storage.getItem('theme'));
  function apply() {
    dataset.theme = chosen ?? (dark.matches ? 'dark' : 'light');
    changed();
  }
  button.addEventListener('click', () => {
    chosen = dataset.theme === 'dark' ? 'light' : 'dark';
    stored(storage => storage.setItem('theme', chosen));
    apply();
  });
  dark.addEventListener('change', apply);
  apply();
}
