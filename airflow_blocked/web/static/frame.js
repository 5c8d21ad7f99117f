// Being part of Airflow's page: its theme, and links to its views. Runs before the first paint.
(() => {
  const TOKENS = ["colors-brand-solid", "colors-brand-contrast", "fonts-body"];
  const root = document.documentElement;
  const host = window.frameElement?.ownerDocument.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");

  function followTheme() {
    const dark = host ? host.classList.contains("dark") : prefersDark.matches;
    root.dataset.theme = dark ? "dark" : "light";
    if (!host) return;
    root.dataset.framed = "";
    // An administrator may have given Airflow other colours, in [api] theme.
    const style = parent.getComputedStyle(host);
    for (const name of TOKENS) {
      root.style.setProperty(`--chakra-${name}`, style.getPropertyValue(`--chakra-${name}`));
    }
  }

  followTheme();
  prefersDark.addEventListener("change", followTheme);
  if (!host) return;
  new MutationObserver(followTheme).observe(host, { attributeFilter: ["class"] });

  // The frame may not load another page into the window, so Airflow's own router is asked to go there.
  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[target="_top"]');
    if (!link) return;
    event.preventDefault();
    parent.history.pushState(null, "", link.getAttribute("href"));
    parent.dispatchEvent(new PopStateEvent("popstate"));
  });
})();
