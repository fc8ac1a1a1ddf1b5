#include <cstdio>

// Each returns how many cases it ran.
int test_windows();
int test_thread_pool();

int main() { std::printf("%d %d\n", test_windows(), test_thread_pool()); }
