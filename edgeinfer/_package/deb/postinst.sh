if [ "$1" = configure ]; then
  "${DPKG_ROOT:-}$folder/activate"
fi
