#include "harness.h"

int main() { std::printf("%d %d %d\n", test_product(), test_windows(), test_thread_pool()); }
